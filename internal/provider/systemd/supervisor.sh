# Restarts by systemd, for after services.sh. A service is supervised while it has the drop-in $restarts
# and is enabled. The drop-in comes first and goes last, so that no boot starts it without its guard.

# Its name sorts after those of the other drop-ins, which it overrides.
restarts=ebb_restart.conf

enable() {
	target=../$service
	[ -e "$services/$service" ] || target=$(ctl show --value -p FragmentPath -- "$service") # it was claimed
	(umask 022 && mkdir -p "$services/$boot.wants") && ln -sf "$target" "$services/$boot.wants/$service" || fail "cannot enable $service"
}

# switch_off succeeds if $service had anything to switch off. systemd has yet to be told.
switch_off() {
	[ -L "$services/$boot.wants/$service" ] || [ -e "$services/$service.d/$restarts" ] || return 1
	rm -f "$services/$boot.wants/$service" && rm -f "$services/$service.d/$restarts" || fail "cannot disable $service"
}

# switch_on ESCAPED
switch_on() {
	put_unit "$services/$service.d/$restarts" "$1"
	enable
}

# commit makes a switch outlast a power cut, and tells systemd.
commit() {
	sync -f "$dir" "$services" && ctl daemon-reload || exit 1
}

# move_to_disk takes $service out of the runtime folder. That holds the true one until its mark is gone.
move_to_disk() {
	[ "$services" = "$volatile" ] || return 0
	(umask 022 && mkdir -p "$lasting/$service.d") && cp -p "$volatile/$service.d"/ebb* "$lasting/$service.d/" || exit 1
	if [ -e "$variables/$service" ]; then
		make_folder "$lasting_variables"
		cp -p "$variables/$service" "$lasting_variables/" || exit 1
		put_drop_in "$lasting" "$lasting_variables" "$(grep -v '^EnvironmentFile=' "$volatile/$service.d/ebb.conf")\\n"
	fi
	claimed || cp -p "$volatile/$service" "$lasting/" || exit 1
	rm "$volatile/$service.d/ebb-instance" || exit 1
	remove_files "$volatile" "$variables"
	locate
}

# supervise UNIT DROP_IN GUARD
supervise() {
	named "$1" || return 0
	put "$dir/resident" ""
	move_to_disk
	settings=$2
	case $service in ebb-*-"$id".service) kind=exec ;; *) kind=$(ctl show --value -p Type -- "$service") ;; esac
	[ "$kind" != oneshot ] || settings="${settings}Restart=on-failure\\n"
	if [ -n "$3" ]; then
		owner=
		[ "$scope" = --user ] || owner=$(ctl show --value -p User -- "$service")
		put "$dir/guard" "$3" "$owner"
	fi
	switch_on "$settings"
}

# unsupervise UNIT. A call that was cut short may have changed the files and not told systemd.
unsupervise() {
	named "$1" || return 0
	switch_off || [ "$(ctl show --value -p NeedDaemonReload -- "$service")" = yes ] || return 0
	commit
	look
	case $state in auto-restart* | start-pre) ctl stop -- "$service" || fail "cannot call off the restart of unit $1" ;; esac
}

# unsupervise_until_launch UNIT need not tell systemd, which restarts no service that it has been told to
# stop, and reads the files at each launch. A call that was cut short may not have synced.
unsupervise_until_launch() {
	named "$1" || return 0
	switch_off || [ -e "$dir/resident" ] || return 0
	sync -f "$dir" "$services" || exit 1
}

# report_supervisor prints how $service is supervised, once look has run.
report_supervisor() {
	if [ "$services" != "$lasting" ] || [ "$load" != loaded ]; then # or it has just shown that it does
		[ -n "$manager_paths" ] || manager_paths=" $(ctl show --value -p UnitPath) "
		case $manager_paths in
		*" $lasting "* | *"\"$lasting\""*) ;;
		*) echo "warning its systemd reads no units from $lasting, so only ebb starts them again" && return ;;
		esac
	fi
	[ "$scope" = --system ] || [ -e "/var/lib/systemd/linger/${login:=$(id -un)}" ] ||
		echo "warning user $login does not linger, so no unit comes back after a reboot. Run there: loginctl enable-linger $login"
	if [ -L "$services/$boot.wants/$service" ] && [ -e "$services/$service.d/$restarts" ]; then
		echo "supervisor on $run"
	else
		echo "supervisor off $run"
	fi
}
manager_paths= login=
