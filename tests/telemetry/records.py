from lastword import AttemptRecord, CallRecord, Cause, Ending, Finish


def record(**fields):
    whole = {"outcome": "whole", "first_finish": Finish.STOP, "finish": Finish.STOP}
    attempts = (AttemptRecord(action="first", finish=Finish.STOP),)
    return CallRecord(
        **{"time": 1.8e9, "dialect": "openai-chat", "attempts": attempts, **whole, **fields}
    )


def repaired(**fields):
    cut = AttemptRecord(action="first", finish=Finish.LENGTH, cause=Cause.OUTPUT_BUDGET)
    return record(
        outcome="repaired",
        first_finish=cut.finish,
        first_cause=cut.cause,
        attempts=(cut, AttemptRecord(action="raise_budget", finish=Finish.STOP)),
        **fields,
    )


def ending_of(record):
    return Ending(record.finish, record.cause, record=record)
