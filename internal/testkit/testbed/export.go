package testbed

import "testing"

// Scratch is a folder on the isolated /run, for test beds in other packages. It needs Isolate.
func Scratch(t *testing.T) string {
	t.Helper()
	return scratch(t)
}

// BusyboxRoot is the tar file that the image Busybox is made from. It needs Isolate.
func BusyboxRoot(t *testing.T) string {
	t.Helper()
	return busyboxRoot(t)
}
