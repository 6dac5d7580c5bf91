"""Every type that users get back."""
