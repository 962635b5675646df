echo "<testcase name='it'><failure/></testcase>" > "$TESTBAY_RESULTS/r.xml"
