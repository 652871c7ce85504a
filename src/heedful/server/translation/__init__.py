"""The routes of translators: the protocols of translation tools, and the translator's page."""
