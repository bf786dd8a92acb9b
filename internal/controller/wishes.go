package controller

import (
	"context"
	"time"
)

// Wish is something that the controller needs done to itself.
type Wish struct {
	Kind WishKind
	// Heir names the controller that should lead next. Empty is any other.
	Heir string
	// Addresses are those of the controllers that MoveIn gives the records to.
	Addresses []string
}

// WishKind sorts wishes.
type WishKind int

// The kinds of wish.
const (
	// Yield: its own instance is next to go, so another controller must lead.
	Yield WishKind = iota + 1
	// MoveIn: a group of controllers that it has made is ready to take the records.
	MoveIn
	// MoveOut: what is left to destroy holds the controllers, so the records must go to one outside.
	MoveOut
)

// AwaitWish returns once the controller has a wish.
func (c *Controller) AwaitWish(ctx context.Context) (wish Wish, err error) {
	for wish.Kind == 0 && err == nil {
		err = c.await(ctx, time.Hour, func() (bool, error) {
			wish = c.wish
			return wish.Kind != 0, nil
		})
	}
	return wish, err
}
