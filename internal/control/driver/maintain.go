package driver

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

//go:embed maintain.sh
var maintainScript string

// maintain runs the command of an instance's maintenance on that machine, or finds out how it stands.
// The command outlasts the call and the controller.
func (j *job) maintain(ctx context.Context) error {
	host, order := j.Scene.Reach(j.Instance), j.Instance.Maintenance
	j.folders.settle(host, j.dir)
	script := fmt.Sprintf("{\nid=%s attempt=%d\nset -- %s\n%s\n} </dev/null\n", shell.Quote(order.ID), order.Attempt, shell.Quote(order.Command...), maintainScript)
	out, err := j.Runner.Run(ctx, command.Request{Host: host, Exec: model.Exec{Args: []string{"sh"}, Env: j.variables(j.Instance), Stdin: []byte(script)}})
	if err == nil {
		err = command.Failure("the script that runs its command", out)
	}
	if err != nil {
		return err
	}
	verdict, reason, _ := strings.Cut(strings.TrimSpace(string(out.Stdout)), " ")
	switch verdict {
	case "done":
		return nil
	case "wait":
		return &model.PendingError{Reason: strings.TrimSuffix(reason, ":")}
	case "failed":
		return &model.RefusedError{Reason: strings.Replace(reason, "\n", ": ", 1)}
	}
	return fmt.Errorf("cannot tell how its command stands: the login printed %s", j.quote(out.Stdout))
}
