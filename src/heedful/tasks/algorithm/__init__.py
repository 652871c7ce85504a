"""Learning an algorithm from its inputs and outputs."""
