"""gNTP: complete a knowledge graph, with a proof for each answer."""
