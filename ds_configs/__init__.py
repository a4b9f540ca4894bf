"""Ready DeepSpeed configs. This file makes them ship in the wheel."""
