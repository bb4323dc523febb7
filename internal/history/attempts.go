package history

// OutageBegan says that the downstream fails every delivery. Declare only outages
// that last long enough, and touch enough keys, to be recognised: in the others,
// plain errors rightly spend attempts.
func (c *Checker) OutageBegan() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outage = min(c.outage, c.log(event{kind: outageBegan}))
}

// OutageEnded says that the downstream works again.
func (c *Checker) OutageEnded() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.log(event{kind: outageEnded})
	c.outage = never
}

// charge notes a failure. One that spans an edge of an outage may be the record's
// own, and so may all those of a record that already failed while others succeeded.
func (c *Checker) charge(d *Delivery) {
	r := d.record
	switch {
	case d.stale() || d.cancelled || d.replay:
	case d.started > c.outage && r.spent == 0:
		r.spentInOutage++
	default:
		r.spent++
	}
	r.doomed = c.options.Outside && c.mayDie(r)
}

// spent returns the most attempts that the record may have lost.
func (c *Checker) spent(r *Record) int {
	return int(r.spent) + min(int(r.spentInOutage), c.options.Unrefunded)
}

func (c *Checker) mayDie(r *Record) bool {
	return r.permanent || c.options.Attempts > 0 && c.spent(r) >= c.options.Attempts
}

// DeadLettered says that Kafka acknowledged a record's dead letter. The member is
// the one that hears of it, or nil.
func (c *Checker) DeadLettered(m *Member, r *Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finishBy(deadLettered, m, r)
	if !r.dead {
		r.dead = true
		c.counts.DeadLetters++
	}
	if !c.mayDie(r) {
		c.violate(OutageIsNotPoison, r, "became a dead letter without enough failures of its own", c.now())
	}
}
