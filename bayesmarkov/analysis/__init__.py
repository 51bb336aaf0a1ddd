"""What a finite chain can tell you, for a known matrix or for every draw of a posterior."""
