"""Deep features in PyTorch. Only `label`, `layouts` and `messages` can be imported without the `deep` extra."""
