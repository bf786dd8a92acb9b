package swarm

import (
	"strings"
	"testing"
)

func TestADaemonThatWasNotReachedIsNotTakenForOneOutsideAnySwarm(t *testing.T) {
	for _, text := range []string{`{"Swarm":{"LocalNodeState":""},"ServerErrors":["Cannot connect"]}`, `{}`, ``} {
		if got, err := parseInfo([]byte(text)); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

const taskLines = `{"Name":"web.1","DesiredState":"Ready","CurrentState":"Pending 2 seconds ago"}
{"Name":" \\_ web.1","DesiredState":"Shutdown","CurrentState":"Running about a minute ago"}
{"Name":"agent.abc","DesiredState":"Shutdown","CurrentState":"Shutdown 1 second ago"}
`

func TestATaskCountsUntilItHasEndedOrRuns(t *testing.T) {
	tasks, err := parseTasks([]byte(taskLines))
	if err != nil || len(tasks) != 3 {
		t.Fatal(tasks, err)
	}
	if !tasks[0].starting() || tasks[1].starting() || tasks[1].ended() || !tasks[2].ended() || tasks[1].service() != "web" {
		t.Errorf("misjudged: %+v", tasks)
	}
	if tasks, err := parseTasks([]byte(taskLines[:100])); err == nil {
		t.Errorf("a listing that was cut short gave %+v", tasks)
	}
}

const refusal = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 21\r\n\r\n{\"message\":\"no way\"}\n"

func TestAReplyGivesTheDaemonsComplaint(t *testing.T) {
	if err := parseReply([]byte(refusal)); err == nil || err.Error() != "no way" {
		t.Error(err)
	}
}

func FuzzInfo(f *testing.F) {
	f.Add([]byte(`{"Swarm":{"NodeID":"a","LocalNodeState":"active","Cluster":{"ID":"b"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := parseInfo(data); err == nil && got.LocalNodeState == "" {
			t.Error("a daemon without a state was admitted")
		}
	})
}

func FuzzNodes(f *testing.F) {
	f.Add([]byte(`[{"ID":"a1","Spec":{"Role":"manager"},"ManagerStatus":{"Leader":true}}]`))
	f.Add([]byte(`[null]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		nodes, _ := parseNodes(data)
		for _, n := range nodes {
			if n.ID == "" || strings.HasPrefix(n.ID, "-") {
				t.Errorf("the ID %q would reach an argument list", n.ID)
			}
		}
	})
}

func FuzzTasks(f *testing.F) {
	f.Add([]byte(taskLines))
	f.Fuzz(func(t *testing.T, data []byte) {
		tasks, _ := parseTasks(data)
		for _, task := range tasks {
			if task.service() == "" || task.state() == "" {
				t.Errorf("%+v was admitted", task)
			}
		}
	})
}

func FuzzReply(f *testing.F) {
	f.Add([]byte(refusal))
	f.Fuzz(func(t *testing.T, data []byte) {
		if parseReply(data) == nil && !strings.Contains(string(data), "200") {
			t.Error("it passed for a success")
		}
	})
}
