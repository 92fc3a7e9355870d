"""The `LLM` worker: the model as a tool, which reads or reasons for a plan. Its tokens count."""

from planfirst.episode import Episode
from planfirst.errors import BadToolInput
from planfirst.messages import Request, example_turns, say
from planfirst.task_input import WORKER
from planfirst.toolspec import Arguments, Result, Tool, text_schema


def worker() -> Tool:
    async def run(arguments: Arguments, episode: Episode) -> Result:
        messages = [say("system", instructions=episode.render("worker.system"))]
        for example in episode.examples:
            for step in example.steps:
                if step.tool == WORKER:
                    messages += example_turns(example.resolve(step.input), step.observation)
        messages.append(say("user", observation=arguments["request"]))
        call = await episode.send(Request(tuple(messages)), "worker")
        if call.reply.finish == "length":
            raise BadToolInput("The reply was cut off at the output cap.")
        return Result(call.text.strip())

    description = (
        "Asks a language model to pick out a fact from the text that you give it, or to reason. "
        "It sees only that text, and none of your instructions."
    )
    return Tool(WORKER, description, text_schema("request"), run, needs="episode")
