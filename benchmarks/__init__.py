"""Times the product and its peers in one run, on the same rows, and checks that their answers agree."""
