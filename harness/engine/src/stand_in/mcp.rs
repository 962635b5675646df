//! One session of an MCP server whose tools are stand-ins.

use std::sync::mpsc::SyncSender;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::{Receiver, Sender};

use super::answers::Call;
use super::bridge::{Message, ask};

/// A session ends once it has been sent this much, which bounds the memory that an agent can take.
const MAX_SESSION_BYTES: u64 = 256 << 20;

struct Server {
    name: String,
    tools: Vec<Tool>,
    messages: SyncSender<Message>,
}

pub(super) async fn serve(
    name: &str,
    listing: &[Value],
    (input, output): (Receiver, Sender),
    messages: SyncSender<Message>,
) -> Option<()> {
    let mut tools: Vec<Tool> =
        listing.iter().filter_map(|entry| Tool::deserialize(entry).ok()).collect();
    // A client would refuse a text from a tool that promises structured output.
    tools.iter_mut().for_each(|tool| tool.output_schema = None);
    let server = Server { name: name.to_owned(), tools, messages };
    server.serve((input.take(MAX_SESSION_BYTES), output)).await.ok()?.waiting().await.ok().map(drop)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(&self.name, "1.0.0"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = Call::Tool {
            server: self.name.clone(),
            name: request.name.into_owned(),
            input: request.arguments.unwrap_or_default().into(),
        };
        let answer = ask(&self.messages, call)
            .await
            .ok_or_else(|| ErrorData::internal_error("the server has stopped", None))?;
        let content = vec![ContentBlock::text(answer.text())];
        Ok(if answer.exit_code == 0 {
            CallToolResult::success(content)
        } else {
            CallToolResult::error(content)
        }
        .into())
    }
}
