"""A saved model: storing it, predicting and explaining."""
