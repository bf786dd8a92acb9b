# log-writer LOG MAX [SIZE] copies a unit's output from standard input to LOG, which has SIZE bytes.
# Before LOG would pass MAX bytes it becomes LOG.1. It needs no controller, and ends when its input does.
#
# A unit would die of a broken pipe if this ended first. So it ignores the signals of a shutdown, drops
# what it cannot write, and copies without a limit if it cannot fork.
log=$1 max=$2 size=$3 block=4096
export LC_ALL=C
umask 077
trap '' HUP INT TERM
trap 'exec cat >>"$log"' EXIT
while :; do
	[ -n "$size" ] || size=$(wc -c <"$log") || size=0
	if [ $((max - size)) -lt $((max / 16)) ]; then
		mv -f "$log" "$log.1" || true >"$log"
		size=0
	fi
	# Unlike head, dd passes each piece on at once and reads no more than it writes.
	count=$(((max - size) / block)) size=
	copied=$(dd bs=$block count=$count 2>&1 >>"$log") ||
		{ count=16 && copied=$(dd bs=$block count=$count 2>&1 >/dev/null); } || exit
	# It reports "FULL+PARTIAL records in", and reads fewer than asked only at the end of the input.
	copied=${copied%% records in*}
	[ $((${copied##*[!0-9+]})) -eq $count ] || break
done
trap - EXIT
