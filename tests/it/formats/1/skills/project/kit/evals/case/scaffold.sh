echo 1 > made
