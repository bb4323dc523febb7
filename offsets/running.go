package offsets

// WhileRunning returns an Admin that also plans resets and imports for groups
// that have members. [Admin.Apply] still refuses those: package ops hands such a
// plan to the members.
func (a *Admin) WhileRunning() *Admin {
	running := *a
	running.whileRunning = true
	return &running
}
