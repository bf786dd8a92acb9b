# Artifacts, for after instance.sh. An instance has each as $dir/artifacts/KEY/NAME. Beside it is .source,
# the file as it was fetched, which instances on one machine share by hard links. NAME appears in one step.

# have_source KEY succeeds if the instance has the file, or can share a neighbour's.
have_source() {
	make_folder "$dir/artifacts/$1"
	for copy in "$dir/artifacts/$1/.source" "$base"/*/instances/*/artifacts/"$1"/.source; do
		[ -f "$copy" ] || continue
		[ "$copy" = "$dir/artifacts/$1/.source" ] || ln "$copy" "$dir/artifacts/$1/.source" 2>/dev/null || continue
		return 0
	done
	return 1
}

# artifact_state KEY NAME prints "ready", "fetched", or "lacks" and the architecture.
artifact_state() {
	[ -d "$dir" ] || fail "$dir is gone"
	if [ -e "$dir/artifacts/$1/$2" ]; then
		echo ready
	elif have_source "$1"; then
		echo fetched
	else
		echo "lacks $(uname -m)"
	fi
}

# install_artifact KEY NAME UNPACK STRIP. It syncs first, since after a power cut a name with half of
# its content would count as ready.
install_artifact() {
	cd "$dir/artifacts/$1" || exit 1
	[ ! -e "$2" ] || return 0
	next=.next.$$
	rm -rf "$next"
	if [ "$3" = true ]; then
		(umask 022 && mkdir "$next" && tar -xof .source -C "$next" --strip-components="$4") && chmod -R u+w,a+rX "$next" ||
			{ rm -rf "$next"; fail "cannot unpack artifact $2"; }
		[ -n "$(ls -A "$next")" ] || { rmdir "$next"; fail "artifact $2 is empty with strip: $4"; }
	else
		ln .source "$next" || exit 1
	fi
	sync -f . || exit 1
	[ -e "$2" ] || mv "$next" "$2" || exit 1
	rm -rf .next.* .source.* # what interrupted calls have left
}

# drop_artifacts KEY... removes all others.
drop_artifacts() {
	for folder in "$dir"/artifacts/*; do
		case " $* " in *" ${folder##*/} "*) ;; *) rm -rf "$folder" ;; esac
	done
}
