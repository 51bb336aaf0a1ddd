"""The models that users state, assembled from the parts."""
