package command

import (
	"strconv"
	"strings"
)

// ParseSockets returns the local ports in Linux's table of TCP sockets, and for each whether
// something listens on it.
func ParseSockets(table string) map[int]bool {
	const listen = "0A"
	ports := map[int]bool{}
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 3 {
			_, digits, _ := strings.Cut(fields[1], ":")
			if port, err := strconv.ParseUint(digits, 16, 16); err == nil {
				ports[int(port)] = ports[int(port)] || fields[3] == listen
			}
		}
	}
	return ports
}
