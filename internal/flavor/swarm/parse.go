package swarm

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// The labels that ebb gives to nodes.
const (
	// instanceLabel holds the instance's ID. It finds a node whose join was never recorded.
	instanceLabel = "ebb.instance"
	// drainedLabel holds the availability that a node had before ebb drained it.
	drainedLabel = "ebb.drained"
	// servicesLabel holds the services that ran on it then.
	servicesLabel = "ebb.services"
)

// self is a daemon's word about its part in a swarm.
type self struct {
	NodeID, LocalNodeState, Error string
	Cluster                       struct{ ID string }
}

func (s self) inSwarm() bool { return s.LocalNodeState != "inactive" }

// parseInfo reads `docker info`, which in some versions exits with 0 without having reached a daemon.
func parseInfo(data []byte) (self, error) {
	var info struct {
		ServerErrors []string
		Swarm        self
	}
	switch err := json.Unmarshal(data, &info); {
	case err != nil:
		return self{}, fmt.Errorf("cannot read docker info: %w", err)
	case len(info.ServerErrors) > 0:
		return self{}, errors.New(info.ServerErrors[0])
	case info.Swarm.LocalNodeState == "":
		return self{}, errors.New("docker info says nothing of swarm mode")
	}
	return info.Swarm, nil
}

// node is the managers' word about a node.
type node struct {
	ID   string
	Spec struct {
		Labels             map[string]string
		Role, Availability string
	}
	Status struct{ State, Addr string }
	// ManagerStatus is set while it is a member of the raft group, which lags behind Spec.Role.
	ManagerStatus *struct {
		Leader             bool
		Reachability, Addr string
	}
}

func (n *node) ready() bool     { return n.Status.State == "ready" }
func (n *node) votes() bool     { return n != nil && n.ManagerStatus != nil }
func (n *node) leads() bool     { return n.votes() && n.ManagerStatus.Leader }
func (n *node) reachable() bool { return n.votes() && n.ManagerStatus.Reachability == "reachable" }

// parseNodes reads `docker node inspect`.
func parseNodes(data []byte) ([]*node, error) {
	var nodes []*node
	if err := json.Unmarshal(data, &nodes); err != nil {
		return nil, fmt.Errorf("cannot read the nodes: %w", err)
	}
	for _, n := range nodes {
		if n == nil || !isID(n.ID) {
			return nil, errors.New("a node has no ID")
		}
	}
	if len(nodes) == 0 {
		return nil, errors.New("a manager lists no node, not even itself")
	}
	return nodes, nil
}

func isID(text string) bool {
	return text != "" && strings.Trim(text, "0123456789abcdefghijklmnopqrstuvwxyz") == ""
}

// task is a line of `docker node ps` or `docker service ps`.
type task struct {
	// Name is SERVICE.SLOT, or SERVICE.NODE for a global service.
	Name, DesiredState, CurrentState, Error string
}

// parseTasks reads one JSON object a line.
func parseTasks(data []byte) ([]task, error) {
	var tasks []task
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var t task
		switch err := decoder.Decode(&t); {
		case errors.Is(err, io.EOF):
			return tasks, nil
		case err != nil:
			return nil, fmt.Errorf("cannot read the tasks: %w", err)
		case t.service() == "" || t.state() == "":
			return nil, fmt.Errorf("the task %.40q has no service or no state", t.Name)
		}
		tasks = append(tasks, t)
	}
}

func (t task) service() string {
	name, _, _ := strings.Cut(strings.TrimLeft(t.Name, ` \_`), ".")
	return name
}

// state drops the age from "Running 3 seconds ago".
func (t task) state() string {
	word, _, _ := strings.Cut(t.CurrentState, " ")
	return strings.ToLower(word)
}

func (t task) ended() bool {
	switch t.state() {
	case "complete", "shutdown", "failed", "rejected", "remove", "orphaned":
		return true
	}
	return false
}

// starting reports whether the task should run and does not yet.
func (t task) starting() bool {
	return (t.DesiredState == "Ready" || t.DesiredState == "Running") && t.state() != "running" && t.state() != "complete"
}

// parseReply reads the daemon's HTTP response, and returns its complaint as an error.
func parseReply(data []byte) error {
	resp, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(data)), nil)
	if err != nil {
		return fmt.Errorf("cannot read the daemon's reply: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	complaint := struct{ Message string }{resp.Status}
	_ = json.NewDecoder(resp.Body).Decode(&complaint) // the status stands in for one that is not JSON
	return errors.New(complaint.Message)
}
