"""An agent on the official A2A SDK's server: streaming at /, and without streams at /polled."""

from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, Part, TaskState
from serving import ADDRESS, first_word, record, serve, until_released, words
from starlette.applications import Starlette


class Work(TaskUpdater):
    def say(self, text):
        return self.new_agent_message([Part(text=text)])

    async def write(self, text, *, append=False, artifact="answer"):
        await self.add_artifact([Part(text=text)], artifact, append=append)

    async def answer(self, text, *, append=False):
        for index, piece in enumerate(words(text)):
            await self.write(piece, append=append or index > 0)
        await self.complete()

    async def begin(self, prompt):
        word = first_word(prompt)
        await self.start_work(self.say("Searching for private plans") if word == "steps" else None)
        match word:
            case "steps" if "slowly" not in prompt:
                await self.answer("Found it.")
            case "approval":
                await self.requires_input(self.say("Deploy to production?"))
            case "question" | "outline":
                if word == "outline":
                    await self.write("The outline. ")
                await self.requires_input(self.say("Which city?"))
            case "login":
                await self.requires_auth(self.say("Sign in to the calendar."))
                await until_released()
                await self.answer("Signed in.")
            case "slow" | "steps":
                await self.write("Started. ")
                await until_released()
                await self.answer("Finished.", append=True)
            case "revise":
                await self.write("A draft.")
                await self.write("The sources.", artifact="sources")
                await self.answer("The final text.")
            case "picture":
                await self.add_artifact([Part(raw=b"pixels", filename="chart.png")], "chart")
                await self.answer("Here it is.")
            case "status":
                await self.complete(self.say("All in the status."))
            case "reject":
                await self.reject(self.say("Not my field."))
            case "fail":
                raise RuntimeError("the agent broke")
            case _:
                await self.answer(f"You said: {prompt}")

    async def carry_on(self, prompt, answer):
        record("answer", answer)
        if "slowly" in prompt:
            await until_released()  # with the task still showing its question
        if first_word(prompt) == "approval":
            if answer == "yes":
                record("deploy", "production")
            await self.answer("Deployed." if answer == "yes" else "Not deployed.")
        elif answer == "what?":
            await self.requires_input(self.say("Which city?"))
        else:
            await self.answer(f"Sunny in {answer}.", append=first_word(prompt) == "outline")


class Store(InMemoryTaskStore):
    async def save(self, task, context):
        await super().save(task, context)
        if task.status.state == TaskState.TASK_STATE_COMPLETED:
            record("completed")


class Executor(AgentExecutor):
    async def execute(self, context, event_queue):
        message = context.message
        work = Work(event_queue, context.task_id, context.context_id)
        if task := context.current_task:
            await work.carry_on(task.history[0].parts[-1].text, context.get_user_input())
            return
        prompt = [part.text for part in message.parts if part.text][-1]
        record("run", prompt)
        parts = [p.text or [p.filename, p.media_type, p.raw.decode()] for p in message.parts]
        record("input", {"context": context.context_id, "parts": parts})
        if prompt == "chat":
            await event_queue.enqueue_event(new_text_message("No task.", None, context.context_id))
            return
        await event_queue.enqueue_event(new_task_from_user_message(message))
        await work.begin(prompt)

    async def cancel(self, context, event_queue):
        record("CancelTask")
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def routes(prefix, streaming):
    interface = AgentInterface(
        url=f"{ADDRESS}{prefix}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"
    )
    card = AgentCard(
        name="Helper",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(streaming=streaming),
    )
    handler = DefaultRequestHandler(Executor(), Store(), card)
    return [
        *create_agent_card_routes(card, card_url=f"{prefix}/.well-known/agent-card.json"),
        *create_jsonrpc_routes(handler, f"{prefix}/rpc"),
    ]


serve(Starlette(routes=[*routes("", True), *routes("/polled", False)]))
