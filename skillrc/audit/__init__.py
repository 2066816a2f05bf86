"""An audit: does a skill's gain transfer, and does it beat its controls?"""
