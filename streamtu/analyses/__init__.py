"""The calls that users make. Each wires the layers below, and returns plain records."""
