"""Where tensors live and compute. A back end is imported when one of its devices is first used."""
