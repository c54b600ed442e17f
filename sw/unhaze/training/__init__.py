"""Training: recipes, haze synthesis, losses and the trainer."""
