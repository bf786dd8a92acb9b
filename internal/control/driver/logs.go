package driver

import (
	"context"
	"errors"
	"io"

	"example.com/ebb/internal/adapter/panics"
	"example.com/ebb/internal/core/model"
)

// Logs writes the output of one of an instance's units to w, with secrets masked.
func (d *Driver) Logs(ctx context.Context, scene *model.Scene, in *model.Instance, opts model.LogOptions, w io.Writer) error {
	out := &maskingWriter{secrets: &d.secrets, to: w}
	err := panics.Catch(func() error {
		j := d.job(ctx, &model.Call{Scene: scene})
		provider, s, err := j.locate(in)
		if err != nil {
			return err
		}
		reader, ok := provider.(model.LogReader)
		if !ok {
			return model.Refusef("the %s provider keeps no output of %s", s.Spec.Provider.Type, in.Name)
		}
		j.learn()
		return reader.Logs(ctx, s, opts, out)
	})
	if refused, ok := errors.AsType[*model.RefusedError](err); ok {
		return model.Refusef("%s", d.secrets.mask(refused.Reason))
	}
	if err == nil && ctx.Err() == nil && out.held != "" {
		_, err = io.WriteString(w, d.secrets.mask(out.held))
	}
	return d.secrets.maskError(err)
}

// maskingWriter masks a stream. It holds back only what may be the start of a secret.
type maskingWriter struct {
	secrets *secrets
	to      io.Writer
	held    string
}

func (w *maskingWriter) Write(p []byte) (int, error) {
	var masked string
	masked, w.held = w.secrets.maskPart(w.held+string(p), true)
	_, err := io.WriteString(w.to, masked)
	return len(p), err
}
