"""What initial distributions, transitions and emissions are all made of."""
