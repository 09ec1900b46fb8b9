"""What is known from elsewhere: labelled points, polygons and rasters, spectral libraries, and given centers."""
