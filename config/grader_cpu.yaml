# Both graders on each dataset, and frozen on the other. They share their features.
datasets:
  deepdrid: {format: deepdrid, path: data/deepdrid}
  idrid: {format: idrid, path: data/idrid}
studies:
  grader_deepdrid: {recipe: grader, dataset: deepdrid, external: [idrid]}
  grader_idrid: {recipe: grader, dataset: idrid, split: official, external: [deepdrid]}
  light_deepdrid: {recipe: grader_light, dataset: deepdrid, external: [idrid]}
  light_idrid: {recipe: grader_light, dataset: idrid, split: official, external: [deepdrid]}
