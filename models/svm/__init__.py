"""The two papers as published, and the one-class SVM solver that they share."""
