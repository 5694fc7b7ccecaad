"""The measurements behind the flags."""
