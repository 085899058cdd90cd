"""The screen on which a validator answers, which the panel and the offline pack share."""
