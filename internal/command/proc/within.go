package proc

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

// Within returns the other processes whose working folder or standard output lies under root. It is
// how a test or a demonstration checks, without asking ebb, that nothing is left running.
func Within(root string) (pids []int) {
	add := func(digits string) {
		if pid, err := strconv.Atoi(digits); err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	if runtime.GOOS != "linux" {
		out, _ := exec.Command("lsof", "-t", "-a", "-d", "cwd,1", "+D", root).Output() // it fails when it finds none
		for _, digits := range strings.Fields(string(out)) {
			add(digits)
		}
		return pids
	}
	entries, _ := os.ReadDir("/proc") // always there on Linux
	for _, entry := range entries {
		for _, link := range []string{"cwd", "fd/1"} {
			if path, _ := os.Readlink("/proc/" + entry.Name() + "/" + link); strings.HasPrefix(path+"/", root+"/") {
				add(entry.Name())
				break
			}
		}
	}
	return pids
}
