"""Records vramp's public surface, and checks the code against that record."""
