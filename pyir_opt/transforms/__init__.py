"""What several passes do to IR. No pass imports another, so what they share is here."""
