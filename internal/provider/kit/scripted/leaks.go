package scripted

import (
	"context"
	"errors"

	"example.com/ebb/internal/adapter"
	"example.com/ebb/internal/command"
	"example.com/ebb/internal/command/shell"
	"example.com/ebb/internal/core/model"
)

// leaksOn begins the key of each instance that force may have left on a borrowed machine. The value
// is the instance's folder. What else is there may have been released, and is not ebb's to end.
func leaksOn(h *model.Host) string { return "inventory/" + h.ID + "/" }

// noteLeak runs a destroy that force is about to give up on, and keeps a note unless it succeeds.
func (p *Provider) noteLeak(ctx context.Context, s *model.Subject, destroy func() error) error {
	if !s.Forced || s.On == nil || !s.On.Borrowed || s.Handle == "" {
		return destroy()
	}
	key := leaksOn(s.On) + s.ID
	if err := p.env.Blobs.Put(ctx, key, []byte(s.Handle)); err != nil {
		return err
	}
	if err := destroy(); err != nil {
		return err
	}
	return p.env.Blobs.Delete(ctx, key)
}

// Sweep destroys the instances that force has left on a machine. Their volumes stay. With giveUp,
// it returns the folders of those that it cannot destroy in place of an error, and forgets them.
func Sweep(ctx context.Context, env adapter.Env, h *model.Host, giveUp bool) (left []string, err error) {
	keys, err := env.Blobs.Keys(ctx, leaksOn(h))
	if err != nil {
		return nil, err
	}
	var silent *command.UnreachableError
	for _, key := range keys {
		dir, found, err := env.Blobs.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		if found && silent == nil {
			script := "dir=" + shell.Quote(string(dir)) + "\n" + `[ ! -d "$dir" ] || sh "$dir/remove"`
			if _, err = run(ctx, env.Runner, command.Request{Host: h}, script); err != nil && (!giveUp || !errors.As(err, &silent)) {
				return nil, err
			}
		}
		if found && silent != nil {
			left = append(left, string(dir))
		}
		if err := env.Blobs.Delete(ctx, key); err != nil {
			return nil, err
		}
	}
	return left, nil
}
