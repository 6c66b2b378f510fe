# The published settings, on the official split alone. The recipe's ten folds take ten times as long.
datasets:
  idrid: {format: idrid, path: data/idrid}
studies:
  small_cnn:
    recipe: small_cnn
    split: official
