package api

// HookRequest asks for a hook to be run by hand.
type HookRequest struct {
	// Target is an instance.
	Target string `json:"target"`
	Hook   string `json:"hook"`
	// Yes agrees to a hook that may change something.
	Yes bool `json:"yes,omitempty"`
}
