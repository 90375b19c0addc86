conda prometheus prometheus=2.34.0
