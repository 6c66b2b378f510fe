# Each of the grader's backbones alone, and all three under the `ordinal` head.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
  idrid: {format: idrid, path: data/idrid}
studies:
  parts_deepdrid: &parts
    recipe: grader
    dataset: deepdrid
    external: [idrid]
    grader: {classifier: ordinal}
    backbones:
      - lesions
      - name: dinov2_small
        preprocess: even
        size: 420
        stages: [5, 7, 9, 11]
        pooling: &pooling [mean, std, top, bottom]
      - {name: dinov2_base, preprocess: crop, size: 378, stages: [5, 7, 9], pooling: *pooling}
    classifiers: [cumulative]
  parts_idrid: {<<: *parts, dataset: idrid, split: official, external: [deepdrid]}
