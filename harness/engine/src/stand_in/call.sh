#!/bin/sh
# A stand-in's side of the bridge. testbay sets these three above, and leaves the comments out.
: "${kind:?}" "${name:?}" "${bridge:?}"
PATH=/usr/bin:/bin:$PATH
umask 0
n=0
until mkdir "$bridge/$$-$n" 2>/dev/null; do
  n=$((n + 1))
  [ "$n" -lt 1000 ] || exit 1
done
call=$bridge/$$-$n
printf '%s\0' "$kind" "$name" "$@" >"$call/words"
mkfifo "$call/in" "$call/out" || exit

if [ "$kind" = server ]; then
  # The pipe needs a writer before testbay opens it, or testbay would read its end at once.
  exec 3<>"$call/in"
  echo "$$-$n" >"$bridge/calls"
  exec 4<"$call/out"
  cat <&4 3>&- &
  cat >&3
  exec 3>&-
  wait
  exit
fi

# Most programs read standard input only when told to. Reading it anyway could hang, or take a loop's input.
for word do
  case $word in - | *=- | *@- | */dev/stdin)
    cat >"$call/stdin"
    break
    ;;
  esac
done
exec 4<>"$call/out"
echo "$$-$n" >"$bridge/calls"
read -r status <&4
cat "$call/stdout"
cat "$call/stderr" >&2
exit "$status"
