"""The same models, as careful users of other tools write them."""
