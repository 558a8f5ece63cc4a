"""What a unit must output: exact values at every input code, the codes that an accuracy allows, and the error made."""
