"""What the host, the connectors and the learners agree on. Imports none of the rest."""
