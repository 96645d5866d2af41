/* What the portable C gives to an architecture's restartable sequences. */

struct rseq {
	u32 cpu_id_start;
	u32 cpu_id;
	u64 section;
};

/* What a writer has read of a lane, and of its thread, before it appends. */
struct append {
	struct rseq *rseq;
	struct poollane *lane;
	struct buffer *buffer; /* The one that the latest event is in. */
	struct thread *thread;
	u64 cursor, number;
	u32 cpu, order;
	u32 epoch; /* What a record makes the lane's epoch. */
};
