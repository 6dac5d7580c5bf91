"""The models that estimators are built from. Nothing here words an answer."""
