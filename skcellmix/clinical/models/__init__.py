"""Models of a patient's risk."""
