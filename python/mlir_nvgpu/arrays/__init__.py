"""The arrays of any library as one description: their dtypes, layouts and overlap."""
