reply=neat
if grep -q '<assertions>'; then reply='{\"results\": [{\"evidence\": \"So it is.\", \"passed\": true}]}'; fi
printf '{"type": "message", "text": "%s"}\n' "$reply"
