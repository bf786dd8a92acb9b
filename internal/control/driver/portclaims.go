package driver

import (
	"io"
	"net"
	"runtime"
	"strconv"
)

// portClaims keeps the controllers of other homes on this machine from picking a port while its
// instance does not listen there. A claim is a name among Linux's abstract sockets, which belong to the
// same network namespace as ports do, and end with their process.
type portClaims map[int]io.Closer

// claim reports false if another controller has the port.
func (c portClaims) claim(port int) bool {
	if runtime.GOOS != "linux" || c[port] != nil {
		return true
	}
	socket, err := net.ListenPacket("unixgram", "@ebb/port/"+strconv.Itoa(port))
	if err == nil {
		c[port] = socket
	}
	return err == nil
}

func (c portClaims) release(port int) {
	if socket := c[port]; socket != nil {
		_ = socket.Close()
		delete(c, port)
	}
}
